/* plugin.c: the library's entry points, and the provider that it makes for each session. */
#include "node.h"
#include "operator.h"

#include <stdlib.h>
#include <string.h>

/* The runtime files a provider's options among the session's, under this. */
#define OPTION_PREFIX "ep.anyrnnexecutionprovider."

static const char *provider_name(const OrtEp *calls)
{
    (void)calls;
    return PROVIDER_NAME;
}

static OrtStatus *claim_if_recurrent(const OrtNode *node, OrtEpGraphSupportInfo *claims)
{
    bool is_ours;
    TRY(is_recurrent(node, &is_ours));
    OrtNodeFusionOptions options = {ORT_VERSION, .drop_constant_initializers = true};
    return is_ours ? ort.EpGraphSupportInfo_AddNodesToFuse(claims, &node, 1, &options) : NULL;
}

/* Called for each subgraph too. */
static OrtStatus *claim_nodes(OrtEp *calls, const OrtGraph *graph, OrtEpGraphSupportInfo *claims)
{
    (void)calls;
    size_t count;
    TRY(ort.Graph_GetNumNodes(graph, &count));
    const OrtNode **nodes = calloc(count + 1, sizeof *nodes);
    if (!nodes)
        return NO_MEMORY("the nodes");
    OrtStatus *status = ort.Graph_GetNodes(graph, nodes, count);
    for (size_t i = 0; i < count && !status; i++)
        status = claim_if_recurrent(nodes[i], claims);
    free(nodes);
    return status;
}

/* Each graph is one node that we claimed. The runtime releases `made` after a failure too. */
static OrtStatus *compile(OrtEp *calls, const OrtGraph **graphs, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **made, OrtNode **context_nodes)
{
    (void)context_nodes;
    for (size_t i = 0; i < count; i++) {
        const OrtNode *original;
        TRY(ort.Graph_GetNodes(graphs[i], &original, 1));
        TRY(create_node((provider *)calls, original, fused[i], &made[i]));
    }
    return NULL;
}

static void release_nodes(OrtEp *calls, OrtNodeComputeInfo **made, size_t count)
{
    (void)calls;
    for (size_t i = 0; i < count; i++)
        destroy_node(made[i]);
}

static OrtStatus *read_option(const char *key, const char *text, anyrnn_device_options *options)
{
    if (strcmp(key, "device") == 0) {
        options->name = text;
        return NULL;
    }
    if (strcmp(key, "threads") != 0)
        return INVALID("the provider has no option '%s', expected device or threads", key);
    char *end;
    long threads = strtol(text, &end, 10);
    if (*end || threads < 1 || threads > INT32_MAX)
        return INVALID("the provider's option threads is '%s', expected a number above 0", text);
    options->threads = (int32_t)threads;
    return NULL;
}

static OrtStatus *open_device(provider *self, const OrtKeyValuePairs *entries)
{
    anyrnn_device_options options = {.size = sizeof options, .openmp_spins = true};
    const char *const *keys, *const *texts;
    size_t count;
    ort.GetKeyValuePairs(entries, &keys, &texts, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], OPTION_PREFIX, strlen(OPTION_PREFIX)) == 0)
            TRY(read_option(keys[i] + strlen(OPTION_PREFIX), texts[i], &options));
        if (strcmp(keys[i], "session.intra_op.allow_spinning") == 0)
            options.openmp_spins = strcmp(texts[i], "1") == 0;
    }
    borrow_threads(&options);
    TRY_ANYRNN(anyrnn_device_open(&options, &self->device, &error));
    anyrnn_device_info info = {.size = sizeof info};
    TRY_ANYRNN(anyrnn_device_describe(self->device, &info, &error));
    self->is_on_cpu = strcmp(info.name, "cpu") == 0;
    self->logs = info.log;
    return NULL;
}

static void release_provider(OrtEpFactory *factory, OrtEp *calls)
{
    (void)factory;
    anyrnn_device_close(((provider *)calls)->device);
    free(calls);
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *session, const OrtLogger *logger,
                                  OrtEp **made)
{
    (void)devices, (void)metadata, (void)device_count, (void)logger;
    provider *self = calloc(1, sizeof *self);
    if (!self)
        return NO_MEMORY("the provider");
    self->calls = (OrtEp){.ort_version_supported = ORT_VERSION,
                          .GetName = provider_name,
                          .GetCapability = claim_nodes,
                          .Compile = compile,
                          .ReleaseNodeComputeInfos = release_nodes};
    OrtKeyValuePairs *entries = NULL;
    OrtStatus *status = ort.GetSessionOptionsConfigEntries(session, &entries);
    if (!status)
        status = open_device(self, entries);
    ort.ReleaseKeyValuePairs(entries);
    if (status)
        release_provider(factory, &self->calls);
    else
        *made = &self->calls;
    return status;
}

/* To the runtime we are a provider for the CPU, since all tensors stay in host memory. */
static OrtStatus *offer_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                size_t count, OrtEpDevice **offered, size_t room,
                                size_t *offered_count)
{
    *offered_count = 0;
    for (size_t i = 0; i < count && room > 0; i++)
        if (ort.HardwareDevice_Type(devices[i]) == OrtHardwareDeviceType_CPU) {
            TRY(ort.CreateEpDevice(factory, devices[i], NULL, NULL, offered));
            *offered_count = 1;
            break;
        }
    return NULL;
}

static const char *factory_name(const OrtEpFactory *factory)
{
    (void)factory;
    return PROVIDER_NAME;
}

static const char *vendor(const OrtEpFactory *factory)
{
    (void)factory;
    return "anyrnn";
}

static uint32_t no_vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return 0;
}

static const char *version(const OrtEpFactory *factory)
{
    (void)factory;
    return anyrnn_version();
}

static OrtStatus *no_data_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool has_no_streams(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

ANYRNN_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                        const OrtLogger *logger, OrtEpFactory **factories,
                                        size_t room, size_t *count)
{
    (void)registered_name, (void)logger;
    static OrtEpFactory factory = {.ort_version_supported = ORT_VERSION,
                                   .GetName = factory_name,
                                   .GetVendor = vendor,
                                   .GetSupportedDevices = offer_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .GetVendorId = no_vendor_id,
                                   .GetVersion = version,
                                   .CreateDataTransfer = no_data_transfer,
                                   .IsStreamAware = has_no_streams};
    TRY(connect_to_runtime(base));
    *count = room > 0;
    if (room > 0)
        factories[0] = &factory;
    return NULL;
}

ANYRNN_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
