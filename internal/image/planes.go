package image

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/star"
)

// Role is the content of an image plane.
type Role int

// The roles of the planes of a chip. Those of noise are in order of preference.
const (
	Science Role = iota
	Weight       // inverse variance, to any scale
	Variance
	RMS
	Mask
	roleCount
	unread  = roleCount
	unnamed = Role(-1)
)

// roleNames lists the names of each role, as in SCI or 1-1.A.SCI, and then those of planes that are not read.
var roleNames = [...][]string{
	Science:  {"SCI", "SCIENCE", "IMAGE"},
	Weight:   {"WHT", "WGT", "WEIGHT", "IVAR", "INVVAR", "INVERSEVARIANCE"},
	Variance: {"VAR", "VARIANCE", "VARIANCEUNCERTAINTY"},
	RMS:      {"ERR", "RMS", "UNCERT", "STDDEVUNCERTAINTY"},
	Mask:     {"DQ", "MSK", "MASK", "FLG", "FLAG", "FLAGS"},
	unread:   {"CTX", "CON", "PSFIMAGE", "UNKNOWNUNCERTAINTY"},
}

// roleOptions names the option of each role, for messages.
var roleOptions = [...]string{Weight: "InputOptions.Weights", Variance: "InputOptions.Variances", RMS: "InputOptions.RMS", Mask: "InputOptions.Masks"}

// parseName splits an HDU's name into the chip's part and the role. The role may
// also stand in EXTTYPE (LSST) or, for the plane UNCERT of astropy's CCDData, in UTYPE.
func parseName(hdu *fits.HDU) (chip string, role Role) {
	name := strings.ToUpper(hdu.Name)
	if name == "PRIMARY" || name == fits.CompressedImageName {
		name = ""
	}
	split := strings.LastIndexAny(name, "._-")
	findRole := func(name string) Role {
		return Role(slices.IndexFunc(roleNames[:], func(names []string) bool { return slices.Contains(names, strings.ToUpper(name)) }))
	}
	role = findRole(name[split+1:])
	if role == unnamed {
		return name, findRole(hdu.Header.Text("EXTTYPE"))
	}
	if declared := findRole(hdu.Header.Text("UTYPE")); declared != unnamed {
		role = declared
	}
	return name[:max(split, 0)], role
}

func getRole(hdu *fits.HDU) Role {
	_, role := parseName(hdu)
	return role
}

// listImages returns the images of at least two axes that pass keep.
func listImages(file *fits.File, keep func(*fits.HDU) bool) []*fits.HDU {
	return slices.DeleteFunc(file.OfKind(fits.ImageHDU), func(h *fits.HDU) bool { return len(h.Shape) < 2 || !keep(h) })
}

// findImages returns the images that selector names, else those named for role, else those not named for another role.
func findImages(file *fits.File, selector string, role Role) ([]*fits.HDU, error) {
	images := listImages(file, func(h *fits.HDU) bool { return getRole(h) == role })
	if selector != "" {
		images = listImages(file, func(h *fits.HDU) bool { return h.Matches(selector) })
	} else if len(images) == 0 {
		// A map in a file of its own may keep the name SCI.
		hasMaps := len(listImages(file, func(h *fits.HDU) bool { return getRole(h) > Science })) > 0
		images = listImages(file, func(h *fits.HDU) bool { return !hasMaps || getRole(h) == unnamed })
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("%s: has no image %s; select its HDU as in %[1]s[1], from the list that lrca info prints", file.Name,
			cmp.Or(selector, roleNames[role][0]))
	}
	return images, nil
}

// splitCubes returns the planes of the images, in order.
func splitCubes(images ...*fits.HDU) (planes []*fits.HDU, err error) {
	for _, hdu := range images {
		more, err := hdu.SplitPlanes(star.MaxChips)
		if err != nil {
			return nil, err
		}
		planes = append(planes, more...)
	}
	return planes, nil
}

// OpenChips returns a chip for each plane of the images that selector names. With
// takeMaps, each has the noise plane and the mask that the file holds for it.
func OpenChips(file *fits.File, selector string, takeMaps bool) (chips []*Chip, err error) {
	images, err := findImages(file, selector, Science)
	if err != nil {
		return nil, err
	}
	var maps map[*fits.HDU][]*fits.HDU
	if takeMaps {
		maps = pairMaps(file)
	}
	for _, science := range images {
		planes, err := splitCubes(science)
		if err != nil {
			return nil, err
		}
		first := len(chips)
		for _, plane := range planes {
			chips = append(chips, &Chip{Science: plane, primary: file.Primary()})
		}
		for _, hdu := range maps[science] {
			planes, err := splitCubes(hdu)
			if err != nil {
				return nil, fmt.Errorf("%w, or pass InputOptions.NoMaps", err)
			}
			for i, plane := range planes {
				chips[first+i].attach(plane, getRole(hdu), false)
			}
		}
	}
	return chips, nil
}

// pairMaps returns the maps of each science image: those of its shape, with its chip name and its EXTVER.
// Where several images share these, the nth map of a role belongs to the nth image.
func pairMaps(file *fits.File) map[*fits.HDU][]*fits.HDU {
	type key struct {
		chip, shape string
		version     int
		role        Role
	}
	newKey := func(hdu *fits.HDU, role Role) key {
		chip, _ := parseName(hdu)
		return key{chip, fmt.Sprint(hdu.Shape), hdu.Header.IntOr("EXTVER", 1), role}
	}
	images, _ := findImages(file, "", Science)
	unpaired := map[key][]*fits.HDU{}
	for _, hdu := range listImages(file, func(h *fits.HDU) bool { return getRole(h) > Science }) {
		k := newKey(hdu, getRole(hdu))
		if len(images) == 1 && slices.Equal(hdu.Shape, images[0].Shape) { // its name does not matter
			k = newKey(images[0], k.role)
		}
		unpaired[k] = append(unpaired[k], hdu)
	}
	maps := map[*fits.HDU][]*fits.HDU{}
	for _, science := range images {
		for role := Mask; role > Science; role-- { // the preferred noise plane is attached last
			if k := newKey(science, role); len(unpaired[k]) > 0 {
				maps[science] = append(maps[science], unpaired[k][0])
				unpaired[k] = unpaired[k][1:]
			}
		}
	}
	return maps
}

// AttachMaps gives each chip, in order, one of file's planes of a role, in place of its own file's.
func AttachMaps(chips []*Chip, file *fits.File, selector string, role Role) error {
	images, err := findImages(file, selector, role)
	if err != nil {
		return err
	}
	_, notIndex := strconv.Atoi(selector)
	if named := getRole(images[0]); named != role && named > Science && max(named, role) < Mask && notIndex != nil {
		return images[0].Errorf("is named as a map for %s, not %s; pass it so, or select it as %s[%d] if its name is wrong",
			roleOptions[named], roleOptions[role], file.Name, images[0].Index)
	}
	planes, err := splitCubes(images...)
	if err != nil {
		return err
	}
	if len(planes) != len(chips) {
		return fmt.Errorf("%s: has %d maps for %d images; give one for each, or select HDUs as in %[1]s[1]", file.Name, len(planes), len(chips))
	}
	for i, hdu := range planes {
		if science := chips[i].Science; !slices.Equal(hdu.Shape, science.Shape) {
			return hdu.Errorf("has %d×%d pixels, but %s has %d×%d; give the map of this image",
				hdu.Shape[0], hdu.Shape[1], science, science.Shape[0], science.Shape[1])
		}
		chips[i].attach(hdu, role, true)
	}
	return nil
}
