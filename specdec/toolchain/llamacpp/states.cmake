# Included in llama.cpp's project, so that the reader is linked from the objects that llama-server needs anyway.
add_executable(llama-states "${CMAKE_CURRENT_LIST_DIR}/states.cpp")
target_link_libraries(llama-states PRIVATE llama-common llama)
target_compile_features(llama-states PRIVATE cxx_std_17)
set_target_properties(llama-states PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
