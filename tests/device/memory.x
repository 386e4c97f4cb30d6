/* Suits QEMU's netduinoplus2 (Cortex-M4F), and its microbit (Cortex-M0) when given more flash and RAM. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 1024K
  RAM   : ORIGIN = 0x20000000, LENGTH = 64K
}
