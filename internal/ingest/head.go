package ingest

import (
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/wcs"
)

// readImageHeaders returns each chip's header, with what it inherits from the primary
// header, and with the solution of the file's .head if there is one.
func readImageHeaders(r *reader, in input, chips []*image.Chip) ([]fits.Header, error) {
	head, err := readHead(r, in)
	if err != nil {
		return nil, err
	}
	var headers []fits.Header
	for i, chip := range chips {
		hdu := chip.Science
		header := wcs.Inherit(hdu.Header, in.FITS.Primary())
		if head != nil {
			// The sections are those of the selected chips, of all images, or of the images with this EXTNAME.
			index, count := i, len(chips)
			images := in.FITS.OfKind(fits.ImageHDU)
			namesakes := slices.DeleteFunc(slices.Clone(images), func(other *fits.HDU) bool { return other.Name != hdu.Name })
			for _, described := range [][]*fits.HDU{images, namesakes} {
				if count != head.SectionCount() && len(described) == head.SectionCount() {
					index, count = slices.IndexFunc(described, func(other *fits.HDU) bool { return other.Index == hdu.Index }), len(described)
				}
			}
			header, err = head.Apply(header, index, count)
			if err != nil {
				return nil, err
			}
		}
		headers = append(headers, header)
	}
	return headers, nil
}

// applyCatalogHead gives the tables of an LDAC file the solution of its .head, if there is one.
func applyCatalogHead(r *reader, in input, tables []*catalog.Table) error {
	if tables[0].Header == nil {
		return nil
	}
	head, err := readHead(r, in)
	for i := 0; i < len(tables) && head != nil && err == nil; i++ {
		tables[i].Header, err = head.Apply(tables[i].Header, i, len(tables))
	}
	return err
}

func readHead(r *reader, in input) (*catalog.Head, error) {
	if r.inMemory != nil {
		return nil, nil
	}
	head, err := catalog.ReadHead(in.path)
	if head != nil {
		r.hasHead = true
		r.addNote("%s: the cards of %s replace the header's", in.path, head.Path)
	}
	return head, err
}
