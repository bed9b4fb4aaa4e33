# A project outside Yoke. It uses an installed Yoke, or fetches one if YOKE_URL names a git repository.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

if(YOKE_URL)
  include(FetchContent)
  FetchContent_Declare(yoke GIT_REPOSITORY ${YOKE_URL} GIT_TAG ${YOKE_TAG})
  FetchContent_MakeAvailable(yoke)
else()
  find_package(yoke 0.1 REQUIRED)
endif()

add_executable(outside outside.cpp)
target_link_libraries(outside PRIVATE yoke::yoke)
