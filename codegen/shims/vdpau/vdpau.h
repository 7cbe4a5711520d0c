/* The VDPAU types that CUDA's interoperability headers name. */
#pragma once
typedef unsigned int VdpDevice;
typedef unsigned int VdpOutputSurface;
typedef unsigned int VdpVideoSurface;
typedef int VdpGetProcAddress(VdpDevice, unsigned int, void **);
