# cmake -B build && cmake --build build && build/example
cmake_minimum_required(VERSION 3.21)
project(quern_example C)

find_package(OpenCL REQUIRED)
find_program(QUERN quern REQUIRED)

# The depfile lists imports too, so changing any of them makes the header again.
set(header "${CMAKE_CURRENT_BINARY_DIR}/kernels.h")
add_custom_command(
    OUTPUT "${header}"
    COMMAND "${QUERN}" build "${CMAKE_CURRENT_SOURCE_DIR}/kernels.qn"
            -o "${header}" --depfile "${header}.d"
    DEPENDS kernels.qn "${QUERN}"
    DEPFILE "${header}.d"
    VERBATIM
)

add_executable(example main.c "${header}")
target_compile_features(example PRIVATE c_std_99)
target_include_directories(example PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(example PRIVATE OpenCL::OpenCL)
