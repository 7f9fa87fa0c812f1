# Older GCCs tell the optimiser that AMX's tile configuration is 8 bytes long, so it drops the other 56, and the
# server crashes on its first quantised matrix. The other kernels do that work as well.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64"
   AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 11 AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-mno-amx-int8>)
endif()
