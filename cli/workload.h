/* workload.h: a shape made ready to run or to explain. Failures end the program. */
#ifndef CLI_WORKLOAD_H
#define CLI_WORKLOAD_H

#include "shape.h"
#include "timing.h"

typedef struct workload workload;

/* Compiles the layer and makes its parameters, which is all that explaining needs. */
workload *workload_create(anyrnn_device *device, const shape *of, anyrnn_type type);
void workload_destroy(workload *work);
/* `print` receives the plan, and may be NULL. */
anyrnn_report workload_explain(const workload *work, void (*print)(void *, const char *));
/* The median seconds of a call, sampled for about `seconds`. Once for each workload. */
double workload_time(workload *work, double seconds);
/* Likewise as a stream, for float32 inference on one sequence. */
call_times workload_time_stream(workload *work, const anyrnn_network_options *options,
                                double seconds);
/* The number of elements in the layer's matrices. */
double workload_weights(const workload *work);

/* Keeps a call's arrays in a device's memory. */
typedef struct device_arrays {
    anyrnn_device *device;
    /* Returns a copy there, which lasts as long as the workload. */
    void *(*copy)(anyrnn_device *device, const void *host, size_t bytes);
    void (*wait)(anyrnn_device *device);
} device_arrays;

/* The same, with a launch and then a wait in each call. */
double workload_time_on_device(workload *work, double seconds, const device_arrays *arrays);

#endif
