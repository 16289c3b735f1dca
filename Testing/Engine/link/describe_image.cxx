// Connects to a loopback port, and prints one IMAGE as the reference library understands it: the stamp, the size, the
// spacing, the matrix (unit axes and centre) and the 16-bit pixels. It fails if the checksum is wrong.
#include <cstdio>
#include <cstdlib>

#include "igtlClientSocket.h"
#include "igtlImageMessage.h"

int main(int, char** arguments) {
  auto socket = igtl::ClientSocket::New();
  if (socket->ConnectToServer("127.0.0.1", std::atoi(arguments[1]))) return 1;
  auto header = igtl::MessageHeader::New();
  header->InitPack();
  socket->Receive(header->GetPackPointer(), header->GetPackSize());
  header->Unpack();
  auto image = igtl::ImageMessage::New();
  image->SetMessageHeader(header);
  image->AllocatePack();
  socket->Receive(image->GetPackBodyPointer(), image->GetPackBodySize());
  if (!(image->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) return 2;

  auto stamp = igtl::TimeStamp::New();
  int size[3];
  float spacing[3];
  igtl::Matrix4x4 matrix;
  header->GetTimeStamp(stamp);
  image->GetDimensions(size);
  image->GetSpacing(spacing);
  image->GetMatrix(matrix);
  std::printf("%f\n%d %d %d\n%f %f %f\n", stamp->GetTimeStamp(), size[0], size[1], size[2], spacing[0], spacing[1], spacing[2]);
  for (int n = 0; n < 12; ++n) std::printf("%f ", matrix[n / 4][n % 4]);
  std::printf("\n");
  for (int n = 0; n < image->GetImageSize() / 2; ++n) std::printf("%d ", static_cast<short*>(image->GetScalarPointer())[n]);
}
