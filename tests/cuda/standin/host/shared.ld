/* A __shared__ variable is a function's static one. This gathers them, to be poisoned. */
SECTIONS {
    .standin_shared (NOLOAD) : ALIGN(16) {
        standin_shared_start = .;
        *(.bss._ZZ*)
        . = ALIGN(16);
        standin_shared_end = .;
    }
} INSERT BEFORE .bss;
