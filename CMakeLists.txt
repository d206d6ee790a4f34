cmake_minimum_required(VERSION 3.18)
project(anneal VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -ffp-contract=off)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET jansson libutf8proc)
pkg_check_modules(CLI REQUIRED IMPORTED_TARGET libcurl libedit)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/base/*.c src/kernels/*.c src/ir/*.c src/backend/*.c
  src/text/*.c src/model/*.c src/engine/*.c src/api/*.c)
add_library(anneal_static STATIC ${library_sources})
target_include_directories(anneal_static PUBLIC include src)
target_link_libraries(anneal_static PUBLIC PkgConfig::CORE Threads::Threads m)

file(GLOB program_sources CONFIGURE_DEPENDS src/hub/*.c src/cli/*.c)
if(program_sources)
  add_executable(anneal ${program_sources})
  target_link_libraries(anneal PRIVATE anneal_static PkgConfig::CLI)
endif()

# tests/AREA/test_NAME.c is a cmocka program and tests/AREA/drive_NAME.c a driver for pytest; both become
# tests/AREA/FILE in the build folder, linked with the folder's other C files.
file(GLOB mains CONFIGURE_DEPENDS tests/*/test_*.c tests/*/drive_*.c)
foreach(main ${mains})
  get_filename_component(name ${main} NAME_WE)
  get_filename_component(folder ${main} DIRECTORY)
  get_filename_component(area ${folder} NAME)
  file(GLOB support CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER support EXCLUDE REGEX "/(test|drive)_[^/]*$")
  add_executable(${area}_${name} ${main} ${support})
  set_target_properties(${area}_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY tests/${area})
  target_include_directories(${area}_${name} PRIVATE tests)
  target_link_libraries(${area}_${name} PRIVATE anneal_static PkgConfig::CMOCKA)
endforeach()
