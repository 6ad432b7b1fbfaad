# For find_package(anyrnn), which gives the targets anyrnn::anyrnn and anyrnn::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/anyrnn-targets.cmake)
