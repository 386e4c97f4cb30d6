# The toolchain for a Cortex-M4F. The C flags and the Rust target must agree on the floating-point ABI.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(DENSIGHT_RUST_TARGET thumbv7em-none-eabihf CACHE STRING "")
