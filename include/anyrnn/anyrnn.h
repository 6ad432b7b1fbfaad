/* anyrnn.h: the whole public API. Start with layer.h; function.h runs text in Tile, and graph.h
 * builds expressions call by call. */
#ifndef ANYRNN_ANYRNN_H
#define ANYRNN_ANYRNN_H

#include <anyrnn/base.h>
#include <anyrnn/function.h>
#include <anyrnn/graph.h>
#include <anyrnn/layer.h>
#include <anyrnn/model.h>
#include <anyrnn/stream.h>
#include <anyrnn/weights.h>

#endif
