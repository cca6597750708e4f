cmake_minimum_required(VERSION 3.16)
project(uses_elmark C)
find_package(elmark 0.2 REQUIRED)

add_executable(shared ../../../examples/c/baum_welch.c)
target_link_libraries(shared elmark::elmark)
add_executable(static ../../../examples/c/baum_welch.c)
target_link_libraries(static elmark::static)
