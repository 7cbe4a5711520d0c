/* Functions that stand for others whose addresses, and even prototypes, are not known yet, like a linker's PLT.
 *
 * Stub n jumps to stub_targets[n]. While that is null it first calls choose_target(n), with the arguments set aside.
 * It is assembly because C can't pass on arguments that it doesn't know, such as structs on the stack.
 */
#pragma once

#define STUB_COUNT 3072
#define STUB_SIZE 16
#define HIDDEN __attribute__((visibility("hidden"), used))
#define TEXT_OF(number) #number
#define REPEAT(count) ".rept " TEXT_OF(count) "\n"

HIDDEN void *stub_targets[STUB_COUNT];
HIDDEN void *(*choose_target)(int stub);
__attribute__((visibility("hidden"))) extern char first_stub[];

#if defined(__x86_64__)
__asm__(
    ".pushsection .text\n"
    ".balign 16\n"
    "first_stub:\n"
    ".set number, 0\n" REPEAT(STUB_COUNT)
    "    endbr64\n"
    "    movl $number, %r11d\n"
    "    jmp follow_stub\n"
    "    .balign 16\n"
    "    .set number, number + 1\n"
    ".endr\n"
    "follow_stub:\n"
    "    leaq stub_targets(%rip), %rax\n"
    "    movq (%rax, %r11, 8), %rax\n"
    "    testq %rax, %rax\n"
    "    jz 1f\n"
    "    jmp *%rax\n"
    "1:  .irp register, rdi, rsi, rdx, rcx, r8, r9\n pushq %\\register\n .endr\n"
    "    subq $72, %rsp\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movq %xmm\\n, 8 * \\n(%rsp)\n .endr\n"
    "    movl %r11d, %edi\n"
    "    call *choose_target(%rip)\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movq 8 * \\n(%rsp), %xmm\\n\n .endr\n"
    "    addq $72, %rsp\n"
    "    .irp register, r9, r8, rcx, rdx, rsi, rdi\n popq %\\register\n .endr\n"
    "    jmp *%rax\n"
    ".popsection\n");
#else
__asm__(
    ".pushsection .text\n"
    ".balign 16\n"
    "first_stub:\n"
    ".set number, 0\n" REPEAT(STUB_COUNT)
    "    hint 34\n" /* bti c */
    "    mov w17, number\n"
    "    b follow_stub\n"
    "    .balign 16\n"
    "    .set number, number + 1\n"
    ".endr\n"
    "follow_stub:\n"
    "    adrp x16, stub_targets\n"
    "    add x16, x16, :lo12:stub_targets\n"
    "    ldr x16, [x16, x17, lsl 3]\n"
    "    cbz x16, 1f\n"
    "    br x16\n"
    "1:  stp x29, x30, [sp, -160]!\n"
    "    mov x29, sp\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\n str x\\n, [sp, 16 + 8 * \\n]\n .endr\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n str d\\n, [sp, 88 + 8 * \\n]\n .endr\n"
    "    mov w0, w17\n"
    "    adrp x16, choose_target\n"
    "    ldr x16, [x16, :lo12:choose_target]\n"
    "    blr x16\n"
    "    mov x16, x0\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\n ldr x\\n, [sp, 16 + 8 * \\n]\n .endr\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n ldr d\\n, [sp, 88 + 8 * \\n]\n .endr\n"
    "    ldp x29, x30, [sp], 160\n"
    "    br x16\n"
    ".popsection\n");
#endif
