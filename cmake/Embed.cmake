# embed(LIST SYMBOL FILE) adds to LIST a C source that defines SYMBOL as the file's bytes, followed by a zero.
function(embed list symbol file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(CONFIGURE OUTPUT embedded/${symbol}.c CONTENT "const unsigned char ${symbol}[] = {${bytes}0};\n")
  set(${list} ${${list}} ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.c PARENT_SCOPE)
endfunction()
