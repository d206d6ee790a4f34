# The kernels and their test need nothing but libm, so they also build for other processors and through SIMDe.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/*.c)
if(NOT ANNEAL_AVX512)
  list(FILTER kernel_sources EXCLUDE REGEX "/avx512[^/]*$")
  set_source_files_properties(src/kernels/kernels.c tests/kernels/test_kernels.c
    PROPERTIES COMPILE_DEFINITIONS AN_NO_AVX512)
endif()
add_library(anneal_kernels OBJECT ${kernel_sources})
if(NOT is_top_level)
  return()
endif()

file(GLOB kernel_test_sources CONFIGURE_DEPENDS tests/kernels/*.c)
add_executable(kernels_test_kernels ${kernel_test_sources} $<TARGET_OBJECTS:anneal_kernels>)
set_target_properties(kernels_test_kernels PROPERTIES OUTPUT_NAME test_kernels RUNTIME_OUTPUT_DIRECTORY tests/kernels)
target_include_directories(kernels_test_kernels PRIVATE tests)
# The references stay scalar. gcc 12 for aarch64 also crashes when it vectorises their fmax loops.
target_compile_options(kernels_test_kernels PRIVATE -fno-tree-vectorize)
target_link_libraries(kernels_test_kernels PRIVATE m)
add_test(NAME kernels_test_kernels COMMAND kernels_test_kernels)
