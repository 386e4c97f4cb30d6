/* An STM32F405 maps its flash at address 0 when it boots from it. */
MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 1024K
    RAM : ORIGIN = 0x20000000, LENGTH = 64K
}

ENTRY(handle_reset)

SECTIONS {
    .text : { LONG(ORIGIN(RAM) + LENGTH(RAM)) KEEP(*(.vectors)) *(.text .text.*) } > FLASH
    .rodata : { *(.rodata .rodata.*) } > FLASH
    .data : { data_start = .; *(.data .data.*) } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss .bss.* COMMON) } > RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}

data_source = LOADADDR(.data);
data_size = SIZEOF(.data);
bss_size = SIZEOF(.bss);
