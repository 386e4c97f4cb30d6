cmake_minimum_required(VERSION 3.20)
project(densight_firmware LANGUAGES C)

add_subdirectory(../../core/c densight)

add_executable(firmware main.c board_qemu.c startup.c)
target_compile_options(firmware PRIVATE -std=c99 -O2 -Wall -Wextra -Wpedantic)
target_link_libraries(firmware PRIVATE densight::densight)
# Without --gc-sections, the whole library is linked.
target_link_options(firmware PRIVATE -nostartfiles --specs=nano.specs "-T${CMAKE_CURRENT_SOURCE_DIR}/link.ld"
    LINKER:--gc-sections,-z,noexecstack)
