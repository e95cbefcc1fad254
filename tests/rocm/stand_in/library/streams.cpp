// Streams and events.
#include <memory>

#include "hip.h"

namespace {

constexpr unsigned hipStreamNonBlocking = 1;
constexpr unsigned hipEventDisableTiming = 2, hipEventDisableSystemFence = 0x20000000;
constexpr u64 LAST_DEFAULT_STREAM = 2;  // the null stream, the legacy one and the thread's own

struct Event {
  Device* device;
  unsigned flags;
  Mark mark;
  std::shared_ptr<u64> stamp_ticks;  // shared with the queue, which may outlive the event; null until it is recorded
};

}  // namespace

DeviceStream resolve(const DeviceStream* handle) {
  return u64(handle) <= LAST_DEFAULT_STREAM ? DeviceStream{current_device(), DEFAULT_STREAM} : *handle;
}

EXPORT Status hipStreamCreateWithFlags(DeviceStream** handle, unsigned flags) {
  static std::atomic<u64> created = 0;
  if (!current_device()) return hipErrorNoDevice;
  const Stream::Kind kind = flags & hipStreamNonBlocking ? Stream::Kind::apart : Stream::Kind::blocking;
  *handle = new DeviceStream{current_device(), {kind, ++created}};
  return hipSuccess;
}

EXPORT Status hipStreamCreate(DeviceStream** handle) { return hipStreamCreateWithFlags(handle, 0); }

EXPORT Status hipStreamCreateWithPriority(DeviceStream** handle, unsigned flags, int) {
  return hipStreamCreateWithFlags(handle, flags);
}

EXPORT Status hipStreamDestroy(DeviceStream* handle) {
  delete handle;
  return hipSuccess;
}

EXPORT int hipGetStreamDeviceId(DeviceStream* handle) { return index_of(resolve(handle).device); }

EXPORT Status hipStreamGetFlags(DeviceStream* handle, unsigned* flags) {
  *flags = resolve(handle).stream.kind == Stream::Kind::apart ? hipStreamNonBlocking : 0;
  return hipSuccess;
}

EXPORT Status hipStreamIsCapturing(DeviceStream*, int* is_capturing) {
  *is_capturing = false;
  return hipSuccess;
}

EXPORT Status hipStreamQuery(DeviceStream* handle) {
  const auto [device, stream] = resolve(handle);
  return device->has_reached(device->end_of(stream)) ? status_of(*device) : hipErrorNotReady;
}

EXPORT Status hipStreamSynchronize(DeviceStream* handle) {
  const auto [device, stream] = resolve(handle);
  device->wait_for(device->end_of(stream));
  return status_of(*device);
}

EXPORT Status hipStreamWaitEvent(DeviceStream* handle, Event* event, unsigned) {
  const auto [device, stream] = resolve(handle);
  // The event may itself be behind a kernel that waits for the host.
  device->submit(stream, [owner = event->device, mark = event->mark] {
    return owner->has_reached(mark) ? Progress::done : Progress::may_wait_for_host;
  });
  return hipSuccess;
}

EXPORT Status hipEventCreateWithFlags(Event** event, unsigned flags) {
  if (!current_device()) return hipErrorNoDevice;
  *event = new Event{current_device(), flags};
  return hipSuccess;
}

EXPORT Status hipEventCreate(Event** event) { return hipEventCreateWithFlags(event, 0); }

EXPORT Status hipEventDestroy(Event* event) {
  delete event;
  return hipSuccess;
}

EXPORT Status hipEventRecord(Event* event, DeviceStream* handle) {
  const auto [device, stream] = resolve(handle);
  if (device != event->device) return hipErrorInvalidHandle;
  const u64 cost_ticks = EVENT_TICKS + (event->flags & hipEventDisableSystemFence ? 0 : SYSTEM_FENCE_TICKS);
  event->stamp_ticks = std::make_shared<u64>();
  event->mark = device->submit_action(stream, [device, cost_ticks, stamp_ticks = event->stamp_ticks] {
    device->clock_ticks += cost_ticks;
    *stamp_ticks = device->clock_ticks;
  });
  // A real GPU keeps up with its host. If this one fell behind, the timer's long wait for its gate would look like
  // another process's turn on the GPU.
  device->catch_up();
  return hipSuccess;
}

EXPORT Status hipEventQuery(Event* event) {
  return event->device->has_reached(event->mark) ? status_of(*event->device) : hipErrorNotReady;
}

EXPORT Status hipEventSynchronize(Event* event) {
  event->device->wait_for(event->mark);
  return status_of(*event->device);
}

EXPORT Status hipEventElapsedTime(float* time_ms, Event* start, Event* stop) {
  for (Event* event : {start, stop}) {
    const bool has_time = event->stamp_ticks && !(event->flags & hipEventDisableTiming);
    if (!has_time || event->device != start->device) return hipErrorInvalidHandle;
    if (const Status status = hipEventQuery(event)) return status;
  }
  *time_ms = i64(*stop->stamp_ticks - *start->stamp_ticks) / (1e3 * TICKS_PER_US);
  return hipSuccess;
}
