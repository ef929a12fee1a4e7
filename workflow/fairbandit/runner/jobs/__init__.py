"""One module for each rule, which reads its inputs, calls the library and writes its outputs."""
