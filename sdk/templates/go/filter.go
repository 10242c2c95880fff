package main

import "weir"

func init() { weir.RegisterFilter(apply) }

// apply returns true to keep the row, or false to drop it.
func apply(row *weir.Row) (bool, error) {
	// if flag, ok := row.Int("flag"); !ok || flag != 0 {
	// 	return false, nil
	// }
	// row.UpdateText("email", strings.ToLower)
	return true, nil
}

func main() {}
