# tests/AREA/test_NAME.c is a cmocka program and tests/AREA/drive_NAME.c a driver for pytest. Each becomes the target
# AREA_FILE and the program tests/AREA/FILE in the build folder, linked with the other C files of its folder.
file(GLOB mains CONFIGURE_DEPENDS tests/*/test_*.c tests/*/drive_*.c)
list(FILTER mains EXCLUDE REGEX "/tests/kernels/[^/]*$")
# drive_fail* programs make allocations fail through the linker's --wrap, which Apple's linker lacks.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(FILTER mains EXCLUDE REGEX "/drive_fail[^/]*$")
endif()

foreach(main ${mains})
  get_filename_component(name ${main} NAME_WE)
  get_filename_component(folder ${main} DIRECTORY)
  get_filename_component(area ${folder} NAME)
  file(GLOB support CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER support EXCLUDE REGEX "/(test|drive)_[^/]*$")

  set(target ${area}_${name})
  add_executable(${target} ${main} ${support})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY tests/${area})
  target_include_directories(${target} PRIVATE tests)
  if(area MATCHES "^(hub|cli)$")
    target_link_libraries(${target} PRIVATE anneal_commands)
  endif()
  target_link_libraries(${target} PRIVATE anneal_static PkgConfig::CMOCKA)
  if(name MATCHES "^drive_fail")
    target_link_options(${target} PRIVATE
      "LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=mmap,--wrap=munmap,--wrap=pthread_create")
  elseif(name MATCHES "^test_")
    add_test(NAME ${target} COMMAND ${target})
  endif()
endforeach()
