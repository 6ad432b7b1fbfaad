/* anyrnn.h: the whole public API. Start with layer.h; graph.h is for cells of your own. */
#ifndef ANYRNN_ANYRNN_H
#define ANYRNN_ANYRNN_H

#include <anyrnn/base.h>
#include <anyrnn/graph.h>
#include <anyrnn/layer.h>

#endif
