cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(OpenCL REQUIRED)
find_program(GRAPHRUN graphrun)

# This runs in every build. graphrun tunes again only after an edit, and leaves an unchanged header alone.
set(SHIPPED ${CMAKE_CURRENT_BINARY_DIR}/shipped)
add_custom_target(ship
    COMMAND ${GRAPHRUN} -C ${CMAKE_CURRENT_SOURCE_DIR} ship results/saxpy -o ${SHIPPED}
    BYPRODUCTS ${SHIPPED}/saxpy.h
    VERBATIM)

add_executable(app app.c)
add_dependencies(app ship)
target_include_directories(app PRIVATE ${SHIPPED})
target_link_libraries(app PRIVATE OpenCL::OpenCL)
