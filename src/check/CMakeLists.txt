outboard_layer(check
  SOURCES
    checker.cpp compare.cpp scene.cpp
    cases/arrays.cpp
    cases/attention.cpp cases/cases.cpp cases/elementwise.cpp cases/layers.cpp cases/matmul.cpp
    cases/maps.cpp cases/move.cpp cases/rowwise.cpp
    cases/time_mix.cpp
    cases/experts.cpp cases/grids.cpp cases/recurrences.cpp cases/scans.cpp
  USES outboard_runtime)
