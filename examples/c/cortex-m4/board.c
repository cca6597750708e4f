/* Starts a Cortex-M4, and talks to the host by semihosting. */
#include "board.h"

#include <stdint.h>
#include <string.h>

extern char data_in_flash[], data_start[], data_end[], end[], stack_top[];
int main(void);

enum { WRITE_TEXT = 0x04, EXIT = 0x18, SUCCESS = 0x20026, FAILURE = 0x20023 };
enum { STACK_BYTES = 16 << 10 };

static void ask_host(int operation, uintptr_t argument) {
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { ask_host(WRITE_TEXT, (uintptr_t)text); }

/* Gives memory to malloc. */
void *_sbrk(intptr_t bytes) {
    static char *heap_end = end;
    if (bytes > stack_top - heap_end - STACK_BYTES)
        return (void *)-1;
    return (heap_end += bytes) - bytes;
}

static void fault(void) { ask_host(EXIT, FAILURE); }

void reset(void) {
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* turns the floating-point unit on */
    __asm__ volatile("dsb; isb");
    memcpy(data_start, data_in_flash, data_end - data_start);
    memset(data_end, 0, end - data_end);
    ask_host(EXIT, main() == 0 ? SUCCESS : FAILURE);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
