/* The common operations, for any processor. */
#define LANEWISE_OPERATIONS lanewise_operations
#include "lanewise.h"
