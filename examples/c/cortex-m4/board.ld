/* Within the memory of Arm's MPS2 AN386 board, which qemu emulates. The heap starts at `end`, and
 * the stack at the top of RAM. */
MEMORY {
    FLASH : ORIGIN = 0, LENGTH = 256K
    RAM : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : ALIGN(8) { *(.bss*) *(COMMON) . = ALIGN(8); end = .; } > RAM
    data_in_flash = LOADADDR(.data);
}
