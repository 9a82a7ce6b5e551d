include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Both keep their paths to what they were linked with: OpenBLAS's OpenMP build, and the CUDA toolkit's libraries.
set_target_properties(weft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weft EXPORT weft INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/weft TYPE INCLUDE PATTERN distributed EXCLUDE)

if(TARGET weft_distributed)
  set_target_properties(weft_distributed PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS weft_distributed EXPORT weft)
  install(DIRECTORY include/weft/distributed DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/weft")
endif()

if(TARGET weft_cuda)
  # The library looks for the module beside itself.
  set_target_properties(weft_cuda PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS weft_cuda LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()

# Every dependency, MPI too, is private to a shared library, so the exported targets are the whole package.
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/weft")
install(EXPORT weft NAMESPACE weft:: FILE weftTargets.cmake DESTINATION "${package_folder}")
file(CONFIGURE OUTPUT weftConfig.cmake @ONLY CONTENT [[include("${CMAKE_CURRENT_LIST_DIR}/weftTargets.cmake")
foreach(weft_component IN LISTS weft_FIND_COMPONENTS)
  if(TARGET weft::${weft_component})
    set(weft_${weft_component}_FOUND TRUE)
  elseif(weft_FIND_REQUIRED_${weft_component})
    set(weft_FOUND FALSE)
    set(weft_NOT_FOUND_MESSAGE "This Weft has no component ${weft_component}. It has `distributed` if built with MPI.")
  endif()
endforeach()
]])
write_basic_package_version_file(weftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/weftConfig.cmake" "${PROJECT_BINARY_DIR}/weftConfigVersion.cmake"
  DESTINATION "${package_folder}")
