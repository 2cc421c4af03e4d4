// What XLA calls to run a kernel on its own CPU threads. `cpu_call.py` says why.
#pragma once
#include "xla/ffi/api/c_api.h"

namespace xla_handler {

// Warp passes a kernel's arrays one after the other, alike for any type of element.
using Array = wp::array_t<char>;
constexpr int MOST_ARRAYS = 8;
using Kernel = void (*)(wp::launch_bounds_t<1>*, Array*);

struct Target {
    Kernel kernel;
    int inputs;
    Array resident;
};

// It lies in the call's last result, which XLA keeps until `done` is set.
struct Job {
    Kernel kernel;
    Array arrays[MOST_ARRAYS];
    const XLA_FFI_Api* api;
    XLA_FFI_Future* done;
    int workers_left;
};
static_assert(sizeof(Job) <= JOB_BYTES);

static void launch_one_thread(Job* job) {
    wp::launch_bounds_t<1> one{{1}, 1, 1};
    job->kernel(&one, job->arrays);
}

// Nobody waits for a worker. The last to finish tells XLA to go on.
static void work(void* data) {
    Job* job = static_cast<Job*>(data);
    launch_one_thread(job);
    if (__atomic_sub_fetch(&job->workers_left, 1, __ATOMIC_ACQ_REL) == 0) {
        XLA_FFI_Future_SetAvailable_Args finish{
            XLA_FFI_Future_SetAvailable_Args_STRUCT_SIZE, nullptr, job->done};
        job->api->XLA_FFI_Future_SetAvailable(&finish);
    }
}

// Of bytes or of 32-bit words, in one or two dimensions.
static Array as_array(void* operand) {
    auto buffer = static_cast<XLA_FFI_Buffer*>(operand);
    auto data = static_cast<char*>(buffer->data);
    int rows = buffer->dims[0], width = buffer->dtype == XLA_FFI_DataType_U8 ? 1 : 4;
    Array array = buffer->rank == 1 ? Array(data, rows) : Array(data, rows, int(buffer->dims[1]));
    for (int axis = 0; axis < buffer->rank; ++axis) array.strides[axis] *= width;
    return array;
}

static XLA_FFI_Error* run(const Target& target, XLA_FFI_CallFrame* call) {
    if (call->extension_start && call->extension_start->type == XLA_FFI_Extension_Metadata) {
        auto metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(call->extension_start)->metadata;
        metadata->api_version.major_version = XLA_FFI_API_MAJOR;
        metadata->api_version.minor_version = XLA_FFI_API_MINOR;
        return nullptr;
    }
    int results = call->rets.size - 1, count = 0;
    Job* job = reinterpret_cast<Job*>(as_array(call->rets.rets[results]).data);
    job->kernel = target.kernel;
    for (int at = 0; at < target.inputs; ++at) job->arrays[count++] = as_array(call->args.args[at]);
    for (int at = 0; at < results; ++at) job->arrays[count++] = as_array(call->rets.rets[at]);
    job->arrays[count] = target.resident;
    int workers = job->arrays[count - 1].shape[0];
    if (workers == 1) {
        launch_one_thread(job);
        return nullptr;
    }

    XLA_FFI_Future_Create_Args create{XLA_FFI_Future_Create_Args_STRUCT_SIZE};
    if (XLA_FFI_Error* error = call->api->XLA_FFI_Future_Create(&create)) return error;
    job->done = call->future = create.future;
    job->api = call->api;
    job->workers_left = workers;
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

// XLA tells a handler nothing of its own, so each kernel needs another function.
static Target targets[4];
static int bound;
template <int index> static XLA_FFI_Error* handle(XLA_FFI_CallFrame* call) {
    return run(targets[index], call);
}

static wp::uint64 bind(wp::uint64 entry, int inputs, wp::uint64 resident) {
    XLA_FFI_Handler* handlers[] = {handle<0>, handle<1>, handle<2>, handle<3>};
    int index = __atomic_fetch_add(&bound, 1, __ATOMIC_RELAXED);
    if (index >= 4) return 0;
    targets[index] = {(Kernel)entry, inputs, Array((char*)resident, 0)};
    return (wp::uint64)handlers[index];
}

}  // namespace xla_handler
