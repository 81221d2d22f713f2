// Embeds a passage with yalue/onnxruntime_go. Arguments: MODEL CALLS TOKEN...
package main

import (
	"encoding/json"
	"os"
	"strconv"
	"time"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// Loads the library, and closes it again with dlclose.
func embed(model string, calls int, tokens []string) {
	check(ort.InitializeEnvironment())
	defer ort.DestroyEnvironment()

	var ids, mask []int64
	for _, word := range tokens {
		ids = append(ids, must(strconv.ParseInt(word, 10, 64)))
		mask = append(mask, 1)
	}
	var inputs []ort.Value
	for _, values := range [][]int64{ids, mask, make([]int64, len(ids))} {
		tensor := must(ort.NewTensor(ort.NewShape(1, int64(len(ids))), values))
		defer tensor.Destroy()
		inputs = append(inputs, tensor)
	}
	output := must(ort.NewEmptyTensor[float32](ort.NewShape(1, int64(len(ids)), 384)))
	defer output.Destroy()

	session := must(ort.NewAdvancedSession(model, []string{"input_ids", "attention_mask", "token_type_ids"},
		[]string{"last_hidden_state"}, inputs, []ort.Value{output}, nil))
	defer session.Destroy()

	check(session.Run())
	start := time.Now()
	for range calls {
		check(session.Run())
	}
	seconds := time.Since(start).Seconds()

	results := map[string]any{"states": output.GetData()}
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{"results": results, "seconds": seconds}))
}

func main() {
	ort.SetSharedLibraryPath(os.Getenv("ONNXRUNTIME_SHARED_LIBRARY_PATH"))
	embed(os.Args[1], 0, os.Args[3:])
	embed(os.Args[1], must(strconv.Atoi(os.Args[2])), os.Args[3:])
}
