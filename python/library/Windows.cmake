# The engine lies beside the module, where Windows looks first. Programs are switched by copying onnxruntime.dll, so
# that is the whole engine again, and needs no other file.

add_library(sardonyx_packaged ALIAS sardonyx)
install(FILES $<TARGET_FILE:sardonyx> DESTINATION sardonyx COMPONENT python)
install(FILES $<TARGET_FILE:sardonyx> DESTINATION sardonyx RENAME onnxruntime.dll COMPONENT python)
