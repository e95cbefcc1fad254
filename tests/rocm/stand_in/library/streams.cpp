// Streams and events. All of a device's streams share its one queue.
#include <memory>

#include "hip.h"

namespace {

constexpr unsigned hipEventDisableTiming = 2, hipEventDisableSystemFence = 0x20000000;
constexpr u64 LAST_DEFAULT_STREAM = 2;  // the null stream, the legacy one and the thread's own

struct Event {
  Device* device;
  unsigned flags;
  Device::Ticket ticket = 0;
  std::shared_ptr<u64> stamp_ticks;  // shared with the queue, which may outlive the event; null until it is recorded
};

}  // namespace

Device* device_of(const Stream* stream) { return u64(stream) <= LAST_DEFAULT_STREAM ? current_device() : stream->device; }

EXPORT Status hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  if (!current_device()) return hipErrorNoDevice;
  *stream = new Stream{current_device(), flags};
  return hipSuccess;
}

EXPORT Status hipStreamCreate(Stream** stream) { return hipStreamCreateWithFlags(stream, 0); }

EXPORT Status hipStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
  return hipStreamCreateWithFlags(stream, flags);
}

EXPORT Status hipStreamDestroy(Stream* stream) {
  delete stream;
  return hipSuccess;
}

EXPORT int hipGetStreamDeviceId(Stream* stream) { return index_of(device_of(stream)); }

EXPORT Status hipStreamGetFlags(Stream* stream, unsigned* flags) {
  *flags = u64(stream) <= LAST_DEFAULT_STREAM ? 0 : stream->flags;
  return hipSuccess;
}

EXPORT Status hipStreamIsCapturing(Stream*, int* is_capturing) {
  *is_capturing = false;
  return hipSuccess;
}

EXPORT Status hipStreamQuery(Stream* stream) {
  Device& device = *device_of(stream);
  return device.has_done(device.last_ticket()) ? status_of(device) : hipErrorNotReady;
}

EXPORT Status hipStreamSynchronize(Stream* stream) {
  device_of(stream)->wait_for_all();
  return status_of(*device_of(stream));
}

EXPORT Status hipStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  device_of(stream)->submit([other = event->device, ticket = event->ticket] { other->wait_for(ticket); });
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

EXPORT Status hipEventRecord(Event* event, Stream* stream) {
  Device* device = device_of(stream);
  if (device != event->device) return hipErrorInvalidHandle;
  const u64 cost_ticks = EVENT_TICKS + (event->flags & hipEventDisableSystemFence ? 0 : SYSTEM_FENCE_TICKS);
  event->stamp_ticks = std::make_shared<u64>();
  event->ticket = device->submit([=, stamp = event->stamp_ticks] { *stamp = device->clock_ticks += cost_ticks; });
  // A real GPU keeps up with its host. If this one fell behind, the timer's long wait for its gate would look like
  // another process's turn on the GPU.
  device->catch_up();
  return hipSuccess;
}

EXPORT Status hipEventQuery(Event* event) {
  return event->device->has_done(event->ticket) ? status_of(*event->device) : hipErrorNotReady;
}

EXPORT Status hipEventSynchronize(Event* event) {
  event->device->wait_for(event->ticket);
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
