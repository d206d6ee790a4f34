# The MLX plug-in. It has its own copy of the IR's functions, and exports only its entry.
enable_language(CXX)
find_library(MLX_LIBRARY mlx PATHS ${ANNEAL_MLX_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
file(GLOB plugin_sources CONFIGURE_DEPENDS src/backend/mlx/plugin/*.cpp)
add_library(anneal_mlx MODULE ${plugin_sources})
set_target_properties(anneal_mlx PROPERTIES OUTPUT_NAME anneal-mlx SUFFIX .so CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH ${ANNEAL_MLX_ROOT}/lib COMPILE_OPTIONS "-O1;-ffp-contract=off;-Wall;-Wextra;-Wno-missing-field-initializers")
target_include_directories(anneal_mlx SYSTEM PRIVATE ${ANNEAL_MLX_ROOT}/include)
target_link_libraries(anneal_mlx PRIVATE anneal_static ${MLX_LIBRARY})
install(TARGETS anneal_mlx DESTINATION lib OPTIONAL COMPONENT mlx)
