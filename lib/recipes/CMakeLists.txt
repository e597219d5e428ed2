add_library(restride_recipes STATIC check.cc draw.cc geometry.cc map.cc numbers.cc
  transparency.cc)
# A fused multiply-add would give other draws on CPUs that have one.
target_compile_options(restride_recipes PRIVATE -Werror=switch -ffp-contract=off)
target_link_libraries(restride_recipes PUBLIC restride_wire)
