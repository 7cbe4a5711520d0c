#pragma once
#define UINT_MAX 0xffffffffU
