# The bytes of FILE and a zero, as the inside of a C array.
function(bytes_of file out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  set(${out} "${bytes}0" PARENT_SCOPE)
endfunction()

# embed(LIST SYMBOL PATTERN) adds to LIST a C source that defines SYMBOL as an array of strings: the name and the text of
# each file that matches, and then NULL.
function(embed list symbol pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set(entries "")
  foreach(file ${files})
    get_filename_component(name ${file} NAME)
    bytes_of(${file} bytes)
    string(APPEND entries "\"${name}\", (const char *)(const unsigned char[]){${bytes}},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${symbol}.c CONTENT "const char *const ${symbol}[] = {\n${entries}0};\n")
  set(${list} ${${list}} ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.c PARENT_SCOPE)
endfunction()
