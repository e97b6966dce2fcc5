# A Tensile config that tries four single-precision kernels on five sizes: graphrun make sgemm.yaml
GlobalParameters:
  MinimumRequiredVersion: 4.2.0
  NumElementsToValidate: -1   # -1 checks every element
  BoundsCheck: True
  KernelTime: True
  NumWarmups: 1
  SyncsPerBenchmark: 5

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: s
      TransposeA: False
      TransposeB: True
      Batched: True

    - BenchmarkCommonParameters:
        - EdgeType: [ShiftPtr]
        - WorkGroup: [[8, 8, 1]]
        - DepthU: [-3]        # -3 picks the smallest depth at which every load is a whole vector
      ForkParameters:
        - ThreadTile: [[3, 5], [4, 4]]
        - GlobalSplitU: [1, 2]
      BenchmarkFinalParameters:
        - ProblemSizes:
            # The sizes are M, N, batch and K. The bare 0 means "the same as M".
            - Range: [[63, 1, 64], 0, [2], [32, 64]]
            - Exact: [200, 40, 1, 500]

LibraryLogic:
  ScheduleName: example
