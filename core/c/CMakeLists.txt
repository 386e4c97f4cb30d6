# Builds the Rust library with cargo, and defines the target densight::densight.
cmake_minimum_required(VERSION 3.20)
project(densight LANGUAGES C)

set(DENSIGHT_RUST_TARGET "" CACHE STRING "The Rust target, such as thumbv7em-none-eabihf; empty for the host")
set(DENSIGHT_PROFILE release CACHE STRING "release for speed, or small for less flash")
set(DENSIGHT_CARGO_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "cargo's target directory")

if(CMAKE_CROSSCOMPILING AND NOT DENSIGHT_RUST_TARGET)
    message(FATAL_ERROR "Set DENSIGHT_RUST_TARGET to the chip's Rust target, such as thumbv7em-none-eabihf")
endif()
find_program(DENSIGHT_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(cargo_flags --locked --profile "${DENSIGHT_PROFILE}" --target-dir "${DENSIGHT_CARGO_DIRECTORY}")
if(DENSIGHT_RUST_TARGET)
    list(APPEND cargo_flags --target "${DENSIGHT_RUST_TARGET}")
endif()
cmake_path(APPEND DENSIGHT_CARGO_DIRECTORY ${DENSIGHT_RUST_TARGET} "${DENSIGHT_PROFILE}" libdensight.a
    OUTPUT_VARIABLE library)

# It runs in every build, because cargo tracks the dependencies.
add_custom_target(densight_cargo
    COMMAND "${DENSIGHT_CARGO}" build ${cargo_flags}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${library}"
    VERBATIM)

add_library(densight STATIC IMPORTED GLOBAL)
add_library(densight::densight ALIAS densight)
add_dependencies(densight densight_cargo)
set_target_properties(densight PROPERTIES IMPORTED_LOCATION "${library}")
target_include_directories(densight INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
if(NOT DENSIGHT_RUST_TARGET MATCHES "-none-")
    find_package(Threads REQUIRED)
    target_link_libraries(densight INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)
endif()
