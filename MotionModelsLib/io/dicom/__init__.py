"""DICOM images and structure sets in, spatial registrations out."""
