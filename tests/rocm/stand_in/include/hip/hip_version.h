// That of the hipRTC which compiles for the stand-in.
#pragma once
#define HIP_VERSION 60342134
