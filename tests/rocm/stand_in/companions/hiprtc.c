// libhiprtc.so.7. The real hipRTC 6.3, which this links to, does all the work. But it cannot see the stand-in's
// devices, so a caller that names no target, as CuPy does, is given the current device's.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { PROPERTIES_BYTES = 1472, ARCH_NAME_OFFSET = 1160 };

int hipGetDevice(int* index);
int hipGetDevicePropertiesR0600(char* properties, int index);

int hiprtcCompileProgram(void* program, int count, const char** given) {
  const char* options[count + 1];
  int names_target = 0;
  for (int number = 0; number < count; number++) {
    options[number] = given[number];
    names_target |= strstr(given[number], "--offload-arch=") != NULL;
  }
  int index;
  _Alignas(8) char properties[PROPERTIES_BYTES];
  char target[300];
  if (!names_target && hipGetDevice(&index) == 0 && hipGetDevicePropertiesR0600(properties, index) == 0) {
    snprintf(target, sizeof target, "--offload-arch=%s", properties + ARCH_NAME_OFFSET);
    options[count++] = target;
  }
  int (*compile)(void*, int, const char**) = dlsym(RTLD_NEXT, "hiprtcCompileProgram");
  return compile(program, count, options);
}
