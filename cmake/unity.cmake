# The presets and the wheel compile each folder as one file, which takes less than half the time: most of a small file's
# time goes on the standard templates that its neighbours instantiate too. So file-local names must differ within a
# folder, which test_local_names.py checks. -DCMAKE_UNITY_BUILD=OFF compiles each file alone, as `make lint` does.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# These folders' files are parallel by design, down to their names.
set(folders_compiled_apart src/sim/exec src/ops/vendor)

# For a target with more than one folder.
function(stile_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    get_filename_component(folder ${source} DIRECTORY)
    if(NOT folder IN_LIST folders_compiled_apart)
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
