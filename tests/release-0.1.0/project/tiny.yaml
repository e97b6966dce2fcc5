GlobalParameters: {MinimumRequiredVersion: 4.2.0, NumElementsToValidate: -1}
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: s}
    - ForkParameters:
        - WorkGroup: [[8, 8, 1]]
        - ThreadTile: [[1, 1]]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [8, 8, 8]
