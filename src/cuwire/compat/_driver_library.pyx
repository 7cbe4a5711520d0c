# distutils: extra_link_args = -Wl,-soname,libcuda.so.1
"""Once imported, this is what opening "libcuda.so.1" gives. Each of the driver's symbols jumps to a target."""

from libc.stdint cimport uintptr_t

cdef extern from *:
    r"""
    /* setup.py defines DRIVER_SYMBOLS, as a string of names with commas between. */
    __attribute__((visibility("hidden"))) extern void *driver_targets[];
    #if defined(__x86_64__)
    #define JUMP "endbr64\n jmp *driver_targets + 8 * number(%rip)\n"
    #else
    #define JUMP "hint 34\n adrp x16, driver_targets + 8 * number\n" \
                 "ldr x16, [x16, :lo12:driver_targets + 8 * number]\n br x16\n"
    #endif
    __asm__(".pushsection .text\n .set number, 0\n"
            ".irp name, " DRIVER_SYMBOLS "\n"
            ".balign 4\n .globl \\name\n .type \\name, %function\n \\name:\n" JUMP ".set number, number + 1\n"
            ".endr\n .popsection\n"
            ".pushsection .bss\n .balign 8\n driver_targets: .zero 8 * number\n .popsection\n");
    """
    const char* DRIVER_SYMBOLS
    void** driver_targets

SYMBOLS = DRIVER_SYMBOLS.decode().split(",")


def point_at(list addresses):
    for index, address in enumerate(addresses[:len(SYMBOLS)]):
        driver_targets[index] = <void*><uintptr_t>address
