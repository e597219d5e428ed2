package restride

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"

	"google.golang.org/protobuf/encoding/protojson"

	pb "example.com/restride/restridepb"
)

// ParseRecipe reads a recipe's JSON, in UTF-8 or with a byte-order mark in UTF-16. It refuses a step
// or field that it does not know. The server checks the values.
func ParseRecipe(json []byte) (*pb.Recipe, error) {
	recipe := &pb.Recipe{}
	reader := protojson.UnmarshalOptions{RecursionLimit: 100} // as deep as the server reads
	if err := reader.Unmarshal(asUTF8(json), recipe); err != nil {
		return nil, invalid("the recipe is not valid: %v", err)
	}
	return recipe, nil
}

func asUTF8(text []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(text) >= 2 && len(text)%2 == 0 && order.Uint16(text) == 0xfeff {
			units := make([]uint16, len(text)/2)
			for i := range units {
				units[i] = order.Uint16(text[2*i:])
			}
			text = []byte(string(utf16.Decode(units)))
			break
		}
	}
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}

// Map returns the batch that applies each recipe to each picture, with the draws of its seed. It has
// a result for each recipe, and with masks then one for each recipe's masks. A mask keeps its file's
// own numbers, unless its source names a mode. The batch's Map has the other settings.
func Map(recipes []*pb.Recipe, pictures []*pb.Source, seeds []uint64, masks ...*pb.Source) (*pb.Batch, error) {
	if len(seeds) != len(pictures) {
		return nil, invalid("there are %d pictures and %d seeds; each needs one", len(pictures), len(seeds))
	}
	if len(masks) != 0 && len(masks) != len(pictures) {
		return nil, invalid("there are %d pictures and %d masks; each needs one, or none does", len(pictures), len(masks))
	}
	batch := &pb.Batch{Map: &pb.Mapping{Recipes: recipes}}
	add := func(source *pb.Source) *pb.SampleInput {
		batch.Sources = append(batch.Sources, source)
		return &pb.SampleInput{Input: &pb.SampleInput_Source{Source: int64(len(batch.Sources) - 1)}}
	}
	for i, picture := range pictures {
		batch.Map.Samples = append(batch.Map.Samples, &pb.Sample{Picture: add(picture), Seed: seeds[i]})
	}
	for i, mask := range masks {
		batch.Map.Samples[i].Mask = add(asMask(mask))
	}
	return batch, nil
}

func asMask(source *pb.Source) *pb.Source {
	if source.GetFile() != nil {
		file := shallowCopy(source.GetFile())
		file.Picture = unchangedByDefault(file.Picture)
		return &pb.Source{Kind: &pb.Source_File{File: file}}
	}
	if source.GetPicture() != nil {
		picture := shallowCopy(source.GetPicture())
		picture.Options = unchangedByDefault(picture.Options)
		return &pb.Source{Kind: &pb.Source_Picture{Picture: picture}}
	}
	return source
}

func unchangedByDefault(options *pb.PictureOptions) *pb.PictureOptions {
	if options = shallowCopy(options); options.Mode == pb.PictureMode_PICTURE_MODE_UNSPECIFIED {
		options.Mode = pb.PictureMode_PICTURE_MODE_UNCHANGED
	}
	return options
}
