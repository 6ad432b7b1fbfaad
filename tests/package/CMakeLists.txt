# A user's project, which knows the library only as it is installed.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C)
find_package(anyrnn 0.1 REQUIRED)

foreach(form anyrnn static)
  add_executable(with_${form} first_lstm.c)
  target_link_libraries(with_${form} PRIVATE anyrnn::${form})
endforeach()
add_executable(with_miopen miopen.c)
target_link_libraries(with_miopen PRIVATE anyrnn::miopen)
