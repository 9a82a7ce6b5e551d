add_executable(weft_distributed_tests distributed_test.cpp main.cpp)
target_link_libraries(weft_distributed_tests PRIVATE weft::distributed weft_test_support MPI::MPI_CXX)
weft_unity_build(weft_distributed_tests)

set(tests $<TARGET_FILE:weft_distributed_tests>)
add_test(NAME distributed.without_mpirun COMMAND ${tests} --gtest_brief=1)

if(NOT MPIEXEC_EXECUTABLE)
  message(STATUS "mpirun not found: weft::distributed is tested on one rank only")
  return()
endif()

# Open MPI on this machine alone, through shared memory and loopback: also as root, in a container, or on one core.
set(this_machine
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_plm=isolated OMPI_MCA_ras=^slurm,gridengine,tm,lsf OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm OMPI_MCA_btl_vader_single_copy_mechanism=none
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
  OMP_NUM_THREADS=1)

# Runs COMMAND as two ranks. Their output, with the job's fate as its last line, must match `expected`.
function(add_two_ranks name expected)
  cmake_parse_arguments(PARSE_ARGV 2 with "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME distributed.${name} COMMAND sh -c [["$@" && echo "job passed" || echo "job failed"]] sh
    "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2 ${with_COMMAND})
  set_tests_properties(distributed.${name} PROPERTIES
    ENVIRONMENT "${this_machine};${with_ENVIRONMENT}" PASS_REGULAR_EXPRESSION "${expected}\n$" TIMEOUT 120)
endfunction()

set(both_pass "rank 1 of 2 passed.*job passed")
add_two_ranks(two_ranks "${both_pass}" COMMAND ${tests} --gtest_brief=1)
if(TARGET weft_cuda_emulated)
  add_two_ranks(two_ranks.emulated_gpu "${both_pass}" COMMAND ${tests} --gtest_brief=1
    ENVIRONMENT WEFT_DEVICE=gpu "WEFT_CUDA_MODULE=$<TARGET_FILE:weft_cuda_emulated>")
endif()

add_two_ranks(failure "rank 0 saw: rank 1 failed: the disk is full.*job failed" COMMAND ${tests} fail)
add_two_ranks(failure_beside_a_busy_rank "error: the disk is full.*job failed" COMMAND ${tests} fail-while-busy)
add_two_ranks(early_finish "rank 0 calls sum, but rank 1 has finished.*job failed" COMMAND ${tests} finish-early)
add_two_ranks(second_job "error: run: MPI has ended.*job failed" COMMAND ${tests} run-twice)
add_two_ranks(retry "error: run: an earlier job has failed.*job failed" COMMAND ${tests} retry)
add_two_ranks(thread_level "main thread counts 2.*main thread alone.*job failed" COMMAND ${tests} other-thread)
if(TARGET weft_data_parallel)
  # Chance is 20%, and training on the full graph reaches about 83%.
  add_two_ranks(tutorial "test accuracy (7[5-9]|[89][0-9])[.0-9]*% on 2 ranks.*job passed"
    COMMAND $<TARGET_FILE:weft_data_parallel>)
endif()
