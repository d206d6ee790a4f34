# The kernels and their test need nothing but libm, so they also build for other processors and through SIMDe.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/*.c)
add_library(anneal_kernels OBJECT ${kernel_sources})

# Instrumenting the AVX-512 sets takes minutes, for nothing where they cannot run.
if(ANNEAL_SANITIZE AND EXISTS /proc/cpuinfo)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX "avx512f" LIMIT_COUNT 1)
  if(NOT has_avx512)
    list(FILTER kernel_sources INCLUDE REGEX "/avx512[^/]*$")
    set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-Og")
  endif()
endif()

file(GLOB kernel_test_sources CONFIGURE_DEPENDS tests/kernels/*.c)
add_executable(kernels_test_kernels ${kernel_test_sources} $<TARGET_OBJECTS:anneal_kernels>)
set_target_properties(kernels_test_kernels PROPERTIES OUTPUT_NAME test_kernels RUNTIME_OUTPUT_DIRECTORY tests/kernels)
target_include_directories(kernels_test_kernels PRIVATE tests)
# The references stay scalar. gcc 12 for aarch64 also crashes when it vectorises their fmax loops.
target_compile_options(kernels_test_kernels PRIVATE -fno-tree-vectorize)
target_link_libraries(kernels_test_kernels PRIVATE m)
add_test(NAME kernels_test_kernels COMMAND kernels_test_kernels)
