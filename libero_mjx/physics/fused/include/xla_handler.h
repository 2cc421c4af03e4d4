// What XLA calls to run `control_step` on its own CPU threads. `cpu_call.py` says why.
#pragma once
#include "xla/ffi/api/c_api.h"

namespace xla_handler {

// Those of `control_step`, as Warp passes them.
struct Arguments {
    wp::array_t<int> tables;
    wp::array_t<float> envs;
    wp::array_t<int> tickets;
    wp::array_t<int> scratch;
};

// It lies in the call's last result, which XLA keeps until `done` is set.
struct Job {
    Arguments arguments;
    const XLA_FFI_Api* api;
    XLA_FFI_Future* done;
    int workers_left;
};
static_assert(sizeof(Job) <= JOB_BYTES);

using Kernel = void (*)(wp::launch_bounds_t<1>*, Arguments*);
static Kernel kernel;

static void launch_one_thread(Arguments* arguments) {
    wp::launch_bounds_t<1> one{{1}, 1, 1};
    kernel(&one, arguments);
}

// Nobody waits for a worker. The last to finish tells XLA to go on.
static void work(void* data) {
    Job* job = static_cast<Job*>(data);
    launch_one_thread(&job->arguments);
    if (__atomic_sub_fetch(&job->workers_left, 1, __ATOMIC_ACQ_REL) == 0) {
        XLA_FFI_Future_SetAvailable_Args finish{
            XLA_FFI_Future_SetAvailable_Args_STRUCT_SIZE, nullptr, job->done};
        job->api->XLA_FFI_Future_SetAvailable(&finish);
    }
}

template <typename Element> static wp::array_t<Element> as_array(void* operand) {
    auto buffer = static_cast<XLA_FFI_Buffer*>(operand);
    auto data = static_cast<Element*>(buffer->data);
    if (buffer->rank == 1) return {data, int(buffer->dims[0])};
    return {data, int(buffer->dims[0]), int(buffer->dims[1])};
}

static XLA_FFI_Error* handle(XLA_FFI_CallFrame* call) {
    if (call->extension_start && call->extension_start->type == XLA_FFI_Extension_Metadata) {
        auto metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(call->extension_start)->metadata;
        metadata->api_version.major_version = XLA_FFI_API_MAJOR;
        metadata->api_version.minor_version = XLA_FFI_API_MINOR;
        return nullptr;
    }
    void** results = call->rets.rets;
    Arguments arguments{as_array<int>(call->args.args[0]), as_array<float>(results[0]),
                        as_array<int>(results[1]), as_array<int>(results[2])};
    int workers = arguments.scratch.shape[0];
    if (workers == 1) {
        launch_one_thread(&arguments);
        return nullptr;
    }

    XLA_FFI_Future_Create_Args create{XLA_FFI_Future_Create_Args_STRUCT_SIZE};
    if (XLA_FFI_Error* error = call->api->XLA_FFI_Future_Create(&create)) return error;
    call->future = create.future;
    Job* job = as_array<Job>(results[3]).data;
    *job = {arguments, call->api, create.future, workers};
    for (int helper = 1; helper < workers; ++helper) {
        XLA_FFI_ThreadPool_Schedule_Args schedule{
            XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr, call->ctx, work, job};
        if (XLA_FFI_Error* no_pool = call->api->XLA_FFI_ThreadPool_Schedule(&schedule)) {
            XLA_FFI_Error_Destroy_Args destroy{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, no_pool};
            call->api->XLA_FFI_Error_Destroy(&destroy);
            work(job);
        }
    }
    work(job);
    return nullptr;
}

}  // namespace xla_handler
