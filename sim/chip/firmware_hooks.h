/* Comes before each of the firmware's sources. Its `registers` are the simulation's, behind these functions. */

#ifndef FIRMWARE_HOOKS_H
#define FIRMWARE_HOOKS_H

#include <stdint.h>

struct firmware_hooks {
    uint32_t (*read)(unsigned offset);
    void (*write)(unsigned offset, uint32_t word);
    void (*wait)(void);
};

#define FIRMWARE_HOOKS(registers) ((const volatile struct firmware_hooks *)(const volatile void *)(registers))
#define KPU_READ(registers, offset) FIRMWARE_HOOKS(registers)->read(offset)
#define KPU_WRITE(registers, offset, word) FIRMWARE_HOOKS(registers)->write(offset, word)
#define KPU_WAIT(registers) FIRMWARE_HOOKS(registers)->wait()

#endif
