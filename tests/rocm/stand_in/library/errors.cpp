// The names of errors, and the functions that CuPy links to but the stand-in does not have.
#include "hip.h"

EXPORT const char* hipGetErrorName(Status status) {
#define NAME(error) \
  case error: return #error;
  switch (status) {
    NAME(hipSuccess)
    NAME(hipErrorInvalidValue)
    NAME(hipErrorOutOfMemory)
    NAME(hipErrorInvalidConfiguration)
    NAME(hipErrorNoDevice)
    NAME(hipErrorInvalidDevice)
    NAME(hipErrorInvalidImage)
    NAME(hipErrorNoBinaryForGpu)
    NAME(hipErrorInvalidHandle)
    NAME(hipErrorNotFound)
    NAME(hipErrorNotReady)
    NAME(hipErrorLaunchFailure)
  }
  return "hipErrorUnknown";
}

EXPORT const char* hipGetErrorString(Status status) { return hipGetErrorName(status); }

// CuPy calls it only to clear an error that it has already been given.
EXPORT Status hipGetLastError() { return hipSuccess; }

// CuPy registers its prebuilt CUB and Thrust kernels as it is imported. Launching one stops the stand-in.
EXPORT void* __hipRegisterFatBinary() { return nullptr; }
EXPORT void __hipRegisterFunction() {}
EXPORT void __hipUnregisterFatBinary() {}

#define MISSING(function) \
  EXPORT void function() { stop_at_unknown("the function " #function); }

MISSING(__hipPopCallConfiguration)
MISSING(__hipPushCallConfiguration)
MISSING(hipCreateSurfaceObject)
MISSING(hipDestroySurfaceObject)
MISSING(hipDeviceDisablePeerAccess)
MISSING(hipDeviceEnablePeerAccess)
MISSING(hipDeviceGetByPCIBusId)
MISSING(hipDeviceGetLimit)
MISSING(hipGraphDebugDotPrint)
MISSING(hipGraphDestroy)
MISSING(hipGraphExecDestroy)
MISSING(hipGraphInstantiate)
MISSING(hipGraphLaunch)
MISSING(hipIpcCloseMemHandle)
MISSING(hipIpcGetMemHandle)
MISSING(hipIpcOpenMemHandle)
MISSING(hipLaunchHostFunc)
MISSING(hipLaunchKernel)
MISSING(hipMallocManaged)
MISSING(hipMemAdvise)
MISSING(hipMemPrefetchAsync)
MISSING(hipMemcpyPeer)
MISSING(hipMemcpyPeerAsync)
MISSING(hipModuleLoad)
MISSING(hipOccupancyMaxActiveBlocksPerMultiprocessor)
MISSING(hipOccupancyMaxPotentialBlockSize)
MISSING(hipPeekAtLastError)
MISSING(hipStreamAddCallback)
MISSING(hipStreamBeginCapture)
MISSING(hipStreamEndCapture)
MISSING(hipStreamGetCaptureInfo)
MISSING(hipStreamGetCaptureInfo_v2)
MISSING(hipStreamGetPriority)
